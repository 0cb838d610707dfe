"""COMET's model classes, scored as unbabel-comet 2.2.7 scores them."""
