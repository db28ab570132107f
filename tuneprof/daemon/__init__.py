"""The system service: one small event loop that hands all real work to worker processes.

Only `jobs` and `worker` import the engine, and they run in the workers.
"""
