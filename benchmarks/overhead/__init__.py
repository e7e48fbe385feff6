"""What tierdown itself costs, beside its peers."""
