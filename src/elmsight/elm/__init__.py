"""Extreme Learning Machines: hidden layers, one ridge solver, and thin estimators over them."""
