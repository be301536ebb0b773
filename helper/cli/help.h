/* The details of each command's --help, printed from the tables that drive parsing. */
#pragma once

void help_submit(void);
void help_run(void);
void help_cp(void);
void help_ls(void);
void help_out(void);
void help_exec(void);
void help_report(void);
void help_recover(void);
void help_cache(void);
void help_scratch(void);
void help_config(void);
