"""Log-linear and log-multiplicative models of tables, and models of pairs of categories."""
