"""A trial of how little a new task needs: scoring how alike two sentences are."""
