# One emulated VM as the whole cluster. Emulation is too slow for the usual deadlines, those of a leader's lease among them.
kubernetes::schedule_on_controller: true
kubernetes::wait_timeout: 1200
kubernetes::controllermanager_extra_arguments: ["leader-elect: false"]
kubernetes::scheduler_extra_arguments: ["leader-elect: false"]
