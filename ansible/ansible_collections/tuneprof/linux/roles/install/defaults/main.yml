---
# A .deb or an RPM on the controller. If both are empty, the package comes from the host's repositories.
tuneprof_deb: ""
tuneprof_rpm: ""
# Profiles on the controller, each NAME.conf.
tuneprof_profile_files: []
