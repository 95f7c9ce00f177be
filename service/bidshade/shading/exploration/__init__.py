"""Utility, density, the knapsack and the plan."""
