"""Research tools: corpora, training, evaluation, feature analysis, fusion and the audit."""
