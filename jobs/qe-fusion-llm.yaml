# QE-fusion with an LLM, as in Vernikos and Popescu-Belis (2024). It needs a GPU and your files:
# source=wmt22.en references=wmt22.de 'examples=[wmt21.en, wmt21.de]'
lang: en-de
out: runs/qe-fusion-llm

model: Unbabel/TowerBase-7B-v0.1
prompt: few-shot
shots: 8
n: 5
strategy: nucleus
top_p: 0.9
temperature: 0.6
baselines: [greedy, beam]

method: fusion
beam: 5
metric: cometkiwi
guards: false

evaluate:
  metric: [comet, bleurt, bleu, chrf]
