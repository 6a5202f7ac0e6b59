import type { VNode } from "preact";
import type { Tree } from "../../src/protocol/tree.js";
import { AttemptsSections } from "./attempts.js";
import { TeamSection } from "./team.js";
import { WorkflowSections } from "./workflow.js";

export interface SectionProps {
  tree: Tree;
  /** A section keeps its state while an agent's page covers it. */
  hidden: boolean;
  onOpen: (agentId: string) => void;
}

/** What only some sessions have. Each section draws nothing for a session without it. */
export function Sections(props: SectionProps): VNode {
  return (
    <>
      <WorkflowSections {...props} />
      <TeamSection {...props} />
      <AttemptsSections {...props} />
    </>
  );
}
