---
- name: Install from the repositories
  ansible.builtin.package:
    name: tuneprof
    state: present
  when: tuneprof_deb | length == 0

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

- name: Copy the profiles
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: /etc/tuneprof/profiles/
    owner: root
    group: root
    mode: "0644"
    directory_mode: "0755"
  loop: "{{ tuneprof_profile_files }}"
