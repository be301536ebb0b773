/* The default ACL of a target's directory, which takes the place of the umask. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

bool acl_has_default(const char *directory);
/*
 * What to make a copy with, in a directory that has one, so that the ACL decides as it would have
 * for the original. 0 if the original's mode is not what the umask gives, and so was chosen.
 */
mode_t acl_file_mode(mode_t original);
mode_t acl_directory_mode(mode_t original);
/*
 * Gives the file the group and ACL of the one at `target`, if any, as a write in place would have
 * left them. Returns whether there is one, and then its mode.
 */
bool acl_take_over(int fd, const char *target, mode_t *mode);
