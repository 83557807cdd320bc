FS_FIXTURE := tests/fs/served.c $(TEST_DRIVER) virtio/memory.c $(wildcard sandbox/shares*.c guard/*.c)

$(call unit_test,fs,$(FS_FIXTURE),-ljansson)
