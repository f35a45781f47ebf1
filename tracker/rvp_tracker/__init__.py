"""rvp-tracker: places signed jobs on nodes and keeps the ledger of one region."""
