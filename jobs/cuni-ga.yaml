# The genetic algorithm as Jon, Popel and Bojar (2023) submitted it for English to Czech.
# It scores tens of thousands of strings a sentence; `method: genetic` alone needs far fewer.
# It needs your files: source=news.en 'candidates=[a.nbest, b.nbest]'
lang: en-cs
out: runs/cuni-ga

method: genetic
metric:  # all but cometkiwi are MBR scores against the pool
  comet: 0.4
  cometkiwi: 0.4
  bleu: 0.1
  chrf: 0.1

operators: published
population: 1400  # 50 copies of each of its 28 candidates
generations: 130
tournament: 3
crossover_rate: 0.1
mutation_rate: 1
insertion_rate: 0.1
deletion_rate: 0.1
elite: 0
patience: 0
screen: 0
from_fusion: false
guards: false
