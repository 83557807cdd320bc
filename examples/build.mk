# The example includes the header as it is installed.
tidy/examples/%: CPPFLAGS += -Isdk
