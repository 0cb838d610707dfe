{source: source.en, references: reference.de, lang: en-de, model: google-t5/t5-small, n: 3, metric: chrf, ray: false, out: run}
