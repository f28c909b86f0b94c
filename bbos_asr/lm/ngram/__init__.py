"""Back-off word n-grams: their trie, counting, estimation and pruning."""
