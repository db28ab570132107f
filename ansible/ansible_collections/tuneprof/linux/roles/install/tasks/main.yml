---
- name: Install from the repositories
  ansible.builtin.package:
    name: tuneprof
    state: present
  register: install_package
  when: tuneprof_deb | length == 0 and tuneprof_rpm | length == 0

- name: Copy the package
  ansible.builtin.copy:
    src: "{{ tuneprof_deb }}"
    dest: /var/cache/tuneprof.deb
    mode: "0644"
  register: install_copy
  when: tuneprof_deb | length > 0

- name: Install the package
  ansible.builtin.apt:
    deb: /var/cache/tuneprof.deb
  when: tuneprof_deb | length > 0 and not (ansible_check_mode and install_copy is changed)

- name: Copy the RPM
  ansible.builtin.copy:
    src: "{{ tuneprof_rpm }}"
    dest: /var/cache/tuneprof.rpm
    mode: "0644"
  register: install_rpm_copy
  when: tuneprof_rpm | length > 0

- name: Install the RPM
  ansible.builtin.dnf:
    name: /var/cache/tuneprof.rpm
    state: present
    disable_gpg_check: true  # it comes from the controller, and `make rpm` does not sign it
  when: tuneprof_rpm | length > 0 and not (ansible_check_mode and install_rpm_copy is changed)

- name: Enable and start the units, which an RPM leaves to the presets
  ansible.builtin.systemd:
    name: "{{ item }}"
    enabled: true
    state: started
  loop: [tuneprof-boot.service, tuneprof.service]
  when: not (ansible_check_mode and [install_package, install_copy, install_rpm_copy] | select('changed') | list)

- name: Copy the profiles
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: /etc/tuneprof/profiles/
    owner: root
    group: root
    mode: "0644"
    directory_mode: "0755"
  loop: "{{ tuneprof_profile_files }}"
