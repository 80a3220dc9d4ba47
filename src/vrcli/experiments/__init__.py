"""`rerun`, `why` and `scan`: their plans, their statistics, and the job that runs them."""
