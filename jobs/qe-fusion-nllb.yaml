# QE-fusion with NLLB, as in Vernikos and Popescu-Belis (2024). It needs a GPU and your files:
# source=wmt22.en references=wmt22.de
lang: en-de
out: runs/qe-fusion-nllb

model: facebook/nllb-200-1.3B
n: 5
strategy: epsilon
epsilon: 0.02
temperature: 0.5
baselines: [greedy, beam]

method: fusion
beam: 5
metric: cometkiwi
guards: false

evaluate:
  metric: [comet, bleurt, bleu, chrf]
