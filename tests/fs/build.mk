FS_FIXTURE := tests/fs/served.c $(TEST_DRIVER) virtio/memory.c $(wildcard sandbox/shares*.c guard/*.c)

$(foreach name,fs fs_hostile fs_notices fs_guard,$(call unit_test,$(name),$(FS_FIXTURE),-ljansson))
