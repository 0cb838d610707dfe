"""Words, edits and guards: pure functions of text."""
