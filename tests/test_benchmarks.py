import sys

from conftest import ROOT, run_process

# What a bare GPU machine is not expected to have.
ABSENT = ["ray", "vllm", "comet", "pyarrow", "sacrebleu", "cyclopts", "s3fs"]


def test_the_gpu_script_runs_every_step_with_only_the_core_libraries():
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))"
    code = f"{hide}; from benchmarks.gpu import main; main()"
    outcome = run_process(
        *[sys.executable, "-c", code, "--sentences", 64],
        PYTHONPATH=str(ROOT),
        HF_HUB_OFFLINE="1",
        CUDA_VISIBLE_DEVICES="",
    )
    assert outcome.status == 0, outcome.err
    assert all(step in outcome.out for step in ("1. Right", "2. Fast", "3. Fed", "4. Safe"))
    assert "16 of 16 rows were scored" in outcome.out
