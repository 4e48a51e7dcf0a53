"""As `packages`, for `install(real=True)`, which puts this folder before that one."""
