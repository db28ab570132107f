"""The profile language: from files to merged sections. It knows no plugin and no knob."""
