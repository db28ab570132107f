"""`make mutate`: how many small faults do the snapshot tests catch?"""
