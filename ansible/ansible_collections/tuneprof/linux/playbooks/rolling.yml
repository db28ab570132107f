---
# Variables: tuneprof_layers and tuneprof_health_check (a list of words), and optionally
# tuneprof_variables, tuneprof_hosts, tuneprof_batch and tuneprof_confirm_within.
- name: Roll the layers out in batches
  hosts: "{{ tuneprof_hosts | default('all') }}"
  serial: "{{ tuneprof_batch | default(1) }}"
  max_fail_percentage: 0
  become: true
  gather_facts: false
  tasks:
    - name: Require a health check
      ansible.builtin.assert:
        that: tuneprof_health_check is defined and tuneprof_health_check is not string
        fail_msg: give tuneprof_health_check as a list of words
        quiet: true

    # max_fail_percentage does not count a host that is unreachable, perhaps by these very layers.
    - name: Require that no host has been lost
      ansible.builtin.assert:
        that: tuneprof_lost | length == 0
        fail_msg: "{{ tuneprof_lost | join(', ') }} could not be reached, so the roll-out stops"
        quiet: true
      vars:
        tuneprof_lost: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"

    - name: Apply, on trial
      tuneprof.linux.layers:
        names: "{{ tuneprof_layers }}"
        variables: "{{ tuneprof_variables | default({}) }}"
        confirm_within: "{{ tuneprof_confirm_within | default('5min') }}"
      register: tuneprof_applied

    - name: Log in again, since an open connection may outlast what keeps new ones out
      ansible.builtin.meta: reset_connection

    - name: Check and confirm
      when: (tuneprof_applied is changed or tuneprof_applied.unconfirmed) and not ansible_check_mode
      block:
        - name: Run the health check
          ansible.builtin.command:
            argv: "{{ tuneprof_health_check }}"
          changed_when: false

        - name: Confirm
          tuneprof.linux.layers:
            state: confirmed
      rescue:
        - name: Revert now, which the host would do by itself at the deadline
          tuneprof.linux.layers:
            state: reverted

        - name: Stop the roll-out
          ansible.builtin.fail:
            msg: the health check failed or came too late, and the host has its old layers back
