# A whole job on a laptop, with two small open models (0.7 GB to download).
# `similarity` only shows the machinery at work. For real use, set metric to cometkiwi.
source: $HERE/quickstart/source.en
references: $HERE/quickstart/reference.de  # model-written, so a demonstration and no test set
lang: en-de
out: runs/quickstart

model: google-t5/t5-small
n: 8
temperature: 0.7

method: fusion
metric:
  similarity: 1
  chrf: 1
