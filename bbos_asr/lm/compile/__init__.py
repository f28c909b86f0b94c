"""Any model as a static back-off model: growing, fitting and pruning."""
