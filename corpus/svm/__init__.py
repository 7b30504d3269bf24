"""Linear support vector machines over words: model files, training and exact attributions."""
