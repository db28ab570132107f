"""Plans, executes, verifies and undoes. It knows no knob by name."""
