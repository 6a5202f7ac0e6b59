import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { emptySetup } from "../../../src/kernel/setup/setup.js";
import { checkCall } from "../../../src/features/permissions/index.js";
import { folder } from "../../support/scratch.js";

/** One command a line, with ⏎ for a line break. */
const lines = (text: TemplateStringsArray) =>
  text.raw[0]
    .trim()
    .split("\n")
    .map((line) => line.trim().replaceAll("⏎", "\n").replaceAll("´", "`").replaceAll("§", "$"));

const table = {
  allow: lines`
    ls
    ls -la src
    pwd && whoami
    cat src/a.ts | head -n 5
    cat src/*.ts
    cat "src/a.ts"; wc -l src/a.ts
    tail -n 3 < src/a.ts
    grep -rn "/api/" src
    grep -e foo -A 3 src/a.ts
    grep "end$" src/a.ts
    rg -g '*.ts' foo src
    rg --hidden --context 2 foo src package.json
    rg --files
    git grep foo -- src
    xxd -l 16 src/a.ts
    find . -name '*.ts' -type f
    sort -u src/a.ts | uniq -c
    sed -n '1,20p' src/a.ts
    sed 's/a/b/g' src/a.ts
    awk -F: '{print $1}' src/a.ts
    cut -d / -f 1 src/a.ts
    jq .name package.json
    diff <(sort src/a.ts) <(sort package.json)
    date +%F
    echo "rm -rf src"
    echo '$(rm x)'
    echo $HOME §{PWD}
    echo $((1 + 2))
    echo "$(pwd)" ´whoami´
    echo hi # rm x
    printf '%s\n' a
    ls > /dev/null 2>&1
    ls |& cat
    ls || echo none >&2
    ls⏎pwd
    ls \⏎  src
    (cd src && ls)
    { ls; pwd; }
    cd src && cat ../package.json
    [ -f package.json ] && echo yes
    if test -d src; then ls src; fi
    for f in a b; do echo $f; done
    set -euo pipefail; ls
    cat <<EOF⏎rm -r src⏎EOF
    cat <<'EOF'⏎$(rm x) ´rm y´⏎EOF
    cat <<-EOF | wc -l⏎text⏎EOF
    cat <<< hello
    git status --short
    git --no-pager log --oneline -5
    git -C src diff HEAD~1 -- a.ts
    git show HEAD:src/a.ts
    git branch -a
    git tag -l 'v*'
    git stash list
    git config --get user.name
    git remote -v
    node --version
    command -v rm
    LC_ALL=C sort src/a.ts
    npm test
    npm   "test"
    npm run build
    npm run build -- --watch
    CI=1 npm test
    timeout 60 npm test
    nice -n 5 timeout -s KILL 5 npm test
    time npm test
    env NODE_ENV=test npm test
    npm test 2>&1 | tail -20
    npm test > out/log.txt
    cd out && npm test > log.txt
    bash -c 'npm test && ls'
    git commit -m "$(cat <<'EOF'⏎Fix it; rm nothing⏎EOF⏎)"
    touch src/b.ts
  `,
  ask: lines`
    lsof
    ./ls
    npm install
    npm test --watch
    npm run builder
    npm test && npm publish
    npm test; make
    npm test | sh
    npm test & make
    npm test $(make)
    echo ´make´
    cat <(make)
    npm publish --dry-run
    PATH=. ls
    LD_PRELOAD=x.so npm test
    env NODE_OPTIONS=--require=x npm test
    export PATH=.; ls
    GIT_EXTERNAL_DIFF=x git diff
    timeout 5 make
    ./timeout 5 ls
    sudo ls
    time -o times ls
    ls > files.txt
    ls >> files.txt
    ls &> files.txt
    > files.txt
    echo x > $FILE
    npm test > out/../log.txt
    cd src && npm test > out/log.txt
    echo x > out/.git/config
    touch .claude/settings.json
    cat <<EOF > notes.txt⏎text⏎EOF
    cat <<EOF⏎$(make)⏎EOF
    cat <<EOF | sh⏎ls⏎EOF
    cat /etc/hostname
    cat ../other
    cat ~/notes
    cat outside/secret
    cat outside/../x
    cat {src/a.ts,/etc/hostname}
    cat $FILE
    cd / && ls
    cd; ls
    ls | xargs cat
    grep -r KEY .
    grep -r --context 2 KEY
    rg --color never KEY
    git grep KEY HEAD
    git grep KEY -- '*env'
    xxd -r -ps src/a.ts copy
    git stash -m list
    cd shipped && git status
    git -C shipped/objects diff
    grep -f /etc/hostname src/a.ts
    find . -delete
    find . -fprint list
    find . -exec make {} +
    sort -o sorted src/a.ts
    sort -uosorted src/a.ts
    sort --out=sorted src/a.ts
    uniq src/a.ts copy
    sed -i s/a/b/ src/a.ts
    sed -n 'w copy' src/a.ts
    sed 's/a/b/e' src/a.ts
    awk 'BEGIN { system("make") }'
    awk '{ print > "copy" }' src/a.ts
    rg --pre make foo src
    tree -o list
    date -s tomorrow
    printf -v PATH .
    git diff --output=patch
    git -c core.pager=make log
    git grep -O foo src
    git branch topic
    git branch -D topic
    git tag v1
    git config user.name x
    git remote add a b
    git stash
    git $ACTION
    $CMD x
    eval "$X"
    echo $((x))
    echo §{x@P}
    ls() { make; }; ls
    echo "unclosed
    ls &&
  `,
  deny: lines`
    rm x
    rm
    cd build && rm -r out
    ls; rm x
    ls || rm x
    ls | rm x
    ls & rm x
    ls⏎rm x
    ls⏎\rm x
    (rm x)
    echo $(rm x)
    echo "a $(rm x)"
    echo ´rm x´
    echo §{a:-´rm x´}
    x=$(rm x)
    cat <(rm x)
    ls > $(rm x)
    cat <<< $(rm x)
    cat <<EOF⏎$(rm x)⏎EOF
    cat <<EOF⏎´rm x´⏎EOF
    cat <<EOF && rm x⏎text⏎EOF
    cat <<EOF | rm x⏎text⏎EOF
    cat <<EOF⏎text⏎EOF⏎rm x
    if true; then rm x; fi
    while true; do rm x; done
    case a in a) rm x;; esac
    ! rm x
    /bin/rm x
    "rm" x
    r''m x
    \rm x
    r\⏎m x
    A=1 rm x
    timeout 5 rm x
    nice -n 5 nohup rm x
    env -i A=1 rm x
    command rm x
    sudo -u root rm x
    ls | xargs -n 1 rm
    find . -exec rm {} \;
    bash -c 'ls; rm x'
    sh -ec "rm x"
    eval "rm x"
    rm x "unclosed
    git push origin main
    git -C src push
    git 2>/dev/null push
    cat .env
    cat .e*
    xxd -ps .env
    cat src/../.env
    cat alias
    head < .env
    cd src && grep KEY ../.env
    git show HEAD:.env
    cp .env out/copy
    echo x > dist/a.js
    touch dist/a.js
    sed -i s/a/b/ dist/a.js
  `,
};

describe("the gate's decision on a shell command", () => {
  const bare = { "shipped/HEAD": "", "shipped/refs/keep": "", "shipped/objects/keep": "" };
  const cwd = folder({ "src/a.ts": "", "package.json": "{}", ".env": "KEY=1", "out/keep": "", ...bare });
  const userHome = folder();
  symlinkSync(folder({ secret: "" }), join(cwd, "outside"));
  symlinkSync(".env", join(cwd, "alias"));
  const options = {
    cwd,
    userHome,
    skeinHome: join(userHome, ".skein"),
    setup: emptySetup,
    permissionMode: "default" as const,
    allow: [
      "Bash(npm test)",
      "Bash(npm run build:*)",
      "Bash(git commit *)",
      "Bash(touch *)",
      "Bash(npm publish *)",
      "Edit(./out/**)",
    ],
    ask: ["Bash(npm publish *)"],
    deny: ["Bash(rm *)", "Bash(git push:*)", "Read(./.env)", "Edit(/dist/**)"],
  };

  for (const [expected, commands] of Object.entries(table)) {
    for (const command of commands) {
      it(`is ${expected} for ${JSON.stringify(command)}`, async () => {
        const { decision, reason } = await checkCall(options, "Bash", command);
        assert.equal(decision, expected, reason);
      });
    }
  }

  it("names the rule, and refuses a malformed one", async () => {
    assert.match(
      (await checkCall(options, "Bash", "cd build && rm -r out")).reason,
      /deny rule Bash\(rm \*\)/,
    );
    await assert.rejects(checkCall({ ...options, deny: ["Bash(rm"] }, "Bash", "ls"), /malformed/);
  });
});
