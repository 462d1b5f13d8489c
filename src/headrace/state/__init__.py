"""What is kept between steps and between runs: datasets, receipts and the run history."""
