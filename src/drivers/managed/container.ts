/** The paths in a remote agent's container, and the script that unpacks the project and saves the changes. */
import type { RemoteSession } from "../../protocol/remote.js";

export const WORKSPACE = "/workspace";
export const PROJECT = `${WORKSPACE}/project`;
export const BUNDLE_NAME = "project.bundle";
export const SCRIPT_NAME = "skein.sh";
const UPLOADS = "/mnt/session/uploads";

export const OPEN_COMMAND = `sh ${UPLOADS}/${SCRIPT_NAME} open && cd ${PROJECT}`;
export const SAVE_COMMAND = `sh ${UPLOADS}/${SCRIPT_NAME} save`;

/**
 * The hosted service deletes a container's files 30 days after creating it, and a self-hosted server may do so after
 * 7 idle days. No event reports either.
 */
export function hasExpired(
  { attachedAt = Infinity }: RemoteSession,
  { isSelfHosted }: { isSelfHosted: boolean },
): boolean {
  return Date.now() - attachedAt > (isSelfHosted ? 6 : 29) * 24 * 3600_000;
}

/** The file that a save reports. Its name is a hash of its content, so a stale listing cannot offer an older one. */
export function savedFileIn(output: string): string | undefined {
  return /^Saved as (saved-[0-9a-f]{40,64}\.patch)$/m.exec(output)?.[1];
}

/** A draft is named after the save that it follows, so no clock is needed to tell which is newer. */
export function draftAfter(savedFile = "nothing.patch"): string {
  return `draft-after-${savedFile}`;
}

/**
 * The agent runs this script, because the service runs no other commands. The script keeps its own repository, so the
 * agent's commits and resets do not affect it. The draft is for a session that ends before it can save.
 */
export const SCRIPT = `set -eu
work=${PROJECT}
own=${WORKSPACE}/.skein
out=/mnt/session/outputs

keeper() { git -C "$work" --git-dir="$own/git" --work-tree="$work" "$@"; }

unpack() {
  git init -q "$own/unpacked"
  git -C "$own/unpacked" fetch -q ${UPLOADS}/${BUNDLE_NAME} 'refs/*:refs/sent/*'
  git -C "$own/unpacked" update-ref HEAD "$(git -C "$own/unpacked" for-each-ref --format='%(objectname)' refs/sent)"
  git -C "$own/unpacked" config user.name Agent
  git -C "$own/unpacked" config user.email agent@localhost
  mkdir -p "$work"
  cp -R "$own/unpacked/.git" "$work/"
  git -C "$work" read-tree HEAD
  git -C "$work" checkout-index -q -u -a || true
  cp "$work/.git/index" "$own/draft.index"
  cp "$work/.git/index" "$own/save.index"
  mv "$own/unpacked/.git" "$own/git"
}

tree() (
  export GIT_INDEX_FILE="$own/$1.index"
  rm -f "$GIT_INDEX_FILE.lock"
  # From the start each time: git does not look into a folder that its index has as a repository.
  keeper read-tree --reset HEAD && keeper add -A && keeper write-tree
)

write() {
  mkdir -p "$out"
  { echo "Changes made by a remote agent."; keeper diff-tree -r -p --binary --no-renames HEAD "$2"; } > "$own/$1.part" &&
    mv "$own/$1.part" "$out/$3"
}

case "$1" in
open)
  if [ ! -d "$own/git" ]; then
    unpack
    nohup sh "$0" watch < /dev/null > /dev/null 2>&1 &
  fi
  echo "The project is in $work."
  ;;
save)
  [ -d "$own/git" ] || unpack
  now=$(tree save)
  write save "$now" "saved-$now.patch"
  echo "$now" > "$own/saved"
  echo "Saved as saved-$now.patch"
  ;;
watch)
  last=$(keeper rev-parse 'HEAD^{tree}')
  after=nothing
  while sleep 2 && [ -d "$own/git" ]; do
    if [ -s "$own/saved" ] && read -r saved < "$own/saved" && [ "$after" != "saved-$saved" ]; then
      after=saved-$saved last=$saved
    fi
    if now=$(tree draft) && [ "$now" != "$last" ] && write draft "$now" "draft-after-$after.patch"; then last=$now; fi
  done
  ;;
esac
`;
