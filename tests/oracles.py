import torch
import transformers


def assert_above_epsilon(name, written, epsilon, temperature):
    """Judges each pick of each (prompt, sample) by a plain forward pass over the whole text."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    others = 0
    for prompt, ids in written:
        logits = model(torch.tensor([[*prompt, *ids]])).logits[0, len(prompt) - 1 : -1]
        chances = (logits / temperature).softmax(1)
        picked = chances[range(len(ids)), list(ids)]
        assert (picked >= chances.amax(1).clamp(max=epsilon) * 0.99).all()
        others += (picked < chances.amax(1)).sum()
    assert others > 2
