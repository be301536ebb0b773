"""--stage-tasks: the forms in which sample sheets are saved, and those that are refused."""

import pytest
from support.shell import USAGE, says

FORMS = {
    "plain": "sample,note\nliver,a\nkidney,b c\n",
    "Excel CSV UTF-8": "\ufeffSample,Note\r\nliver,a\r\nkidney,b c\r\n,\r\n,\r\n",
    "Excel in Europe": "SAMPLE;NOTE;;\r\nliver;1,5;;\r\n;;;\r\nkidney;b c;;\r\n",
    "Excel with a title": "Run 7,\r\n,\r\nsample,note\r\nliver,a\r\nkidney,b c\r\n",
    "Excel with sep=": "sep=;\r\nsample;note\r\nliver;a\r\nkidney;b c\r\n",
    "Excel on an old Mac": "sample\tnote\rliver\ta\rkidney\tb c",
    "a line break in a cell": 'sample,note\nliver,"a\n""b"", c"\nkidney,b c\n',
    "write.csv": '"","sample","note"\n"1","liver",NA\n"2","kidney","b c"\n',
    "write.csv2": '"";"sample";"note"\n"1";"liver";1,5\n"2";"kidney";"b c"\n',
    "write.table": '"sample" "note"\n"1" "liver" 1.5\n"2" "kidney" "b c"\n',
    "write.table without row names": '"sample" "note"\n"liver" 1.5\n"kidney" "b c"\n',
    "write.table with tabs": "sample\tnote\n1\tliver\ta\n2\tkidney\tb c\n",
    "copied from a README": "```csv\nsample,note\nliver,a\n```\nkidney,b c\n",
    "two files joined": "sample,note\nliver,a\n\nsample,note\nkidney,b c\n",
    "a column twice": "sample,note,Note\nliver,a,a\nkidney,b c,b c\n",
    "a heading with no Latin letter": "sample,名前,note\nliver,x,a\nkidney,y,b c\n",
    "Illumina 1": "[Header],\nDate,1/2/2020\n[Reads],\n151,\n,\n[Data],\nsample,note\nliver,a\n"
                  "kidney,b c\n",
    "Illumina 2": "[Header]\nFileFormatVersion,2\n\n[Cloud_Data]\na,b,c\n1,2,3\n[BCLConvert_Data]\n"
                  "sample,note\nliver,a\nkidney,b c\n\n[DragenRna_Data]\nx,y,z\n1,2,3\n",
    "an editor": "# March, second run\n\nsample , note\n\nliver\n  kidney,  b c  \n\n",
}


def row(user, sheet, task=2):
    """The columns that a task's script finds."""
    user.write("sheet", sheet)
    output = user.stage("--stage-tasks=sheet", script="env -0",
                        env={"SLURM_ARRAY_TASK_ID": str(task)}).stdout
    pairs = (pair.split("=", 1) for pair in output.split("\0") if pair.startswith("STAGE_"))
    return {name.removeprefix("STAGE_"): value for name, value in pairs if name != "STAGE_DIR"}


@pytest.mark.parametrize("form", FORMS)
def test_a_sheet_gives_the_same_row_however_it_was_saved(user, form):
    assert row(user, FORMS[form]) == {"ROW": "2", "SAMPLE": "kidney", "NOTE": "b c"}


def test_lists_in_cells_and_an_empty_last_column_do_not_change_the_separator(user):
    assert row(user, "sample,lanes,note\nliver,1;2,\nkidney,3;4,\n") == {
        "ROW": "2", "SAMPLE": "kidney", "LANES": "3;4", "NOTE": ""}


def test_a_heading_becomes_a_variables_name(user):
    assert row(user, "Sample ID,depth (x),row\na,1,H\n", 1) == {
        "SAMPLE_ID": "a", "DEPTH_X": "1", "ROW": "H"}


def test_one_column_needs_no_separator(user):
    assert row(user, "Sample ID\na b\nc d\n") == {"ROW": "2", "SAMPLE_ID": "c d"}


@pytest.mark.parametrize("first, second", [
    ("SRR390728", "ERR12345"), ("s1", "s10"), ("a.fq.gz", "b.fq.gz"), ("/a", "/b"), ("7", "8"),
    ("1ABC", "4HHB"), ("P69905", "Q9Y261")])
def test_each_line_of_a_list_without_a_header_is_a_task(user, first, second):
    assert row(user, f"{first}\n{second}\n", 1) == {"ROW": "1", "ITEM": first}


def test_a_list_of_words_is_told_that_its_first_is_the_heading(user):
    user.write("sheet", "liver\nkidney\n")
    assert says(user.stage("--dry-run", "--stage-tasks=sheet").stderr, "header", "liver")


@pytest.mark.parametrize("headings, name, words", [
    ("a b,A-B", "a_b", ["2 ('a b') and 3 ('A-B')"]), ("dir,x", "dir", ["STAGE_DIR"])])
def test_a_column_whose_name_is_taken_stops_only_a_rule_that_names_it(user, headings, name, words):
    user.write("sheet", f"id,{headings}\nx,1,2\n")
    result = user.stage("--stage-tasks=sheet", script='test -d "$STAGE_DIR" -a -z "$STAGE_A_B"',
                        env={"SLURM_ARRAY_TASK_ID": "1"})
    assert says(result.stderr, "warning", *words)
    result = user.stage("--dry-run", "--stage-tasks=sheet", f"--stage-in=${name}", status=USAGE,
                        env={name: "set"})
    assert says(result.stderr, "rename", *words)


def test_a_title_that_is_passed_over_is_mentioned(user):
    user.write("sheet", FORMS["Excel with a title"])
    assert says(user.stage("--dry-run", "--stage-tasks=sheet").stderr, "line 3", "2 rows")


@pytest.mark.parametrize("sheet, words", [
    ("", ["no header"]),
    ("a,b\n", ["no rows"]),
    ("a,b\n1,2\n3,4\n5,6,7\n", ["line 4", "quote"]),
    ("a,b\nx,y,z\nx,y,z\n", ["line 1", "line 2", "header"]),
    ('a,b\n1,2\n3,"4\n5,6\n', ["line 3", "never closed"]),
    ("a,b\r\n1,2\r\n#3,4\r\n", ["line 3", "comment"]),
    ("a,b\n1,2\nA,B\n", ["line 3", "second header"]),
    ("a,b\n-,(ng)\n1,2\n", ["line 2", "units"]),
    ("--env A,a\n1,2\n", ["columns 1 and 2", "called A"]),
    ("名前\n1\n", ["rename"]),
    ("[Header]\nDate,1\n[Reads]\n151\n", ["no [Data]"]),
    ("[Data]\na,b\n[Settings]\nx,1\n", ["[Data]", "no samples"]),
    ("[A_Data]\na\nx\n[B_Data]\na\ny\n", ["[A_Data]", "[B_Data]", "line 4"]),
    ("liver,SRR390728\nkidney,ERR12345\n", ["SRR390728", "looks like data"]),
    ("x,/data/x.fq\ny,/data/y.fq\n", ["looks like data"]),
    ("--inptu A\nx\n", ["--inptu", "--input"]),
    ("--env 1-A\nx\n", ["variable's name"]),
    ("a,b\n1,Zoë\n".encode("cp1252"), ["line 2", "CSV UTF-8"]),
    ("a\tb\n1\t2\n".encode("utf-16"), ["CSV UTF-8"]),
    pytest.param(",".join(f"c{n}" for n in range(1001)) + "\n1\n", ["1000 columns"], id="wide"),
    pytest.param("a\n" + "x" * 70_000, ["row 1", "longer"], id="long"),
])
def test_a_sheet_that_could_be_misread_is_refused_with_the_cause(user, sheet, words):
    user.write("sheet", sheet)
    assert says(user.stage("--dry-run", "--stage-tasks=sheet", status=USAGE).stderr, *words)
