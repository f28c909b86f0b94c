"""Any model as a grammar whose states of words back off to states of classes."""
