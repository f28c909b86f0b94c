"""Error rates, their significance, and the tables and reports that show them.

Nothing here imports Numba: loading it takes longer than scoring a whole test set does.
"""
