"""What every layer needs: errors, devices, threads, whole files and progress."""
