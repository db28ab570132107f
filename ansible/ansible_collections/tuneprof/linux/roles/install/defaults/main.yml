---
# A .deb on the controller. If empty, the package comes from the host's repositories.
tuneprof_deb: ""
# Profiles on the controller, each NAME.conf.
tuneprof_profile_files: []
