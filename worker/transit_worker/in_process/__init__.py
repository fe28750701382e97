"""The worker of `App.worker`, whose supervisor and runners are threads of the calling program."""
