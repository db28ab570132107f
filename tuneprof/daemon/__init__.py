"""The system service: one small event loop that hands all real work to worker processes.

Only `worker` and the modules of its jobs import the engine.
"""
