"""What it takes to run someone else's program under watch: patches, swapped functions, threads, time and HTTP."""
