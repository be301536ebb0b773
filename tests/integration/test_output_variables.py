"""The script can write to the path that an output's env= gives it."""


def test_the_directory_of_a_file_or_a_glob_is_made(user):
    user.stage("--stage-out=res/deep/a.vcf,env=VCF", "--stage-out=plots/*.png,env=PLOTS",
               "--stage-out=own/tree,env=TREE", "--stage-out=plain/b",
               script='echo a >"$VCF"; echo p >"$PLOTS"/p.png; mkdir "$TREE" "$STAGE_DIR"/plain\n'
                      'echo t >"$TREE"/t; echo b >"$STAGE_DIR"/plain/b')
    assert sorted(user.tree()) == ["own/tree/t", "plain/b", "plots/p.png", "res/deep/a.vcf"]
