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

    - name: Apply, on trial
      tuneprof.linux.layers:
        names: "{{ tuneprof_layers }}"
        variables: "{{ tuneprof_variables | default({}) }}"
        confirm_within: "{{ tuneprof_confirm_within | default('5min') }}"
      register: tuneprof_applied

    - name: Check and confirm
      when: tuneprof_applied is changed and not ansible_check_mode # noqa: no-handler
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
