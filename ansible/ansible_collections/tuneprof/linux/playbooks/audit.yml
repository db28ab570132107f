---
# Optional variables: tuneprof_hosts, and tuneprof_root for a host that is a snapshot folder.
# tuneprof_since adds the audit of a period, with tuneprof_until, tuneprof_allow_gap and tuneprof_reports.
- name: Audit the fleet's tuning
  hosts: "{{ tuneprof_hosts | default('all') }}"
  gather_facts: false
  tasks:
    - name: Verify
      tuneprof.linux.facts:
        root: "{{ tuneprof_root | default(omit) }}"
      register: tuneprof_audit
      ignore_unreachable: true
      ignore_errors: true

    - name: Print the drift table
      ansible.builtin.debug:
        msg: "{{ lookup('ansible.builtin.template', 'drift.j2').splitlines() }}"
      run_once: true # noqa: run-once[task]

    - name: Audit a period
      when: tuneprof_since is defined
      block:
        # The linter takes the option `until` for the keyword of that name.
        - name: Ask each host # noqa: jinja[spacing]
          tuneprof.linux.audit_period:
            since: "{{ tuneprof_since }}"
            until: "{{ tuneprof_until | default(omit) }}"
            allow_gap: "{{ tuneprof_allow_gap | default(omit) }}"
            root: "{{ tuneprof_root | default(omit) }}"
          register: tuneprof_period
          ignore_unreachable: true
          ignore_errors: true

        - name: Keep each host's report
          ansible.builtin.copy:
            content: "{{ tuneprof_period.audit | to_json }}"
            dest: "{{ tuneprof_reports }}/{{ inventory_hostname }}.json"
            mode: "0600"
          when: tuneprof_reports is defined and tuneprof_period.audit is defined
          delegate_to: localhost
          become: false

        - name: Print the audit table
          ansible.builtin.debug:
            msg: "{{ lookup('ansible.builtin.template', 'period.j2').splitlines() }}"
          run_once: true # noqa: run-once[task]

        - name: Fail each host that does not pass
          ansible.builtin.assert:
            that: tuneprof_period.passed | default(false)
            fail_msg: The host does not pass the audit
            quiet: true
