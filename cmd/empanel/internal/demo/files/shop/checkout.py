def total(prices: list[int]) -> int:
    """Return the amount to charge, in cents."""
    return sum(prices)
