/* Lets the script have the processors and the disk first. */
#pragma once

/* For this thread and those that it starts. It cannot be undone. */
void priority_lower(void);
