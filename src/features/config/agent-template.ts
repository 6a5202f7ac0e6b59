/** The text of a new definition, which loads as it is. */
export function agentTemplate(name: string): string {
  return `---
name: ${JSON.stringify(name)}
description: Say when the coordinator should choose this agent.
# Leave this line out to give it every tool.
tools: Read, Grep, Glob
# opus, sonnet, haiku, fable, an id, or inherit.
model: inherit
# isolation: worktree
# background: true
# maxTurns: 30
---

Say what this agent does, how it should work, and what its report must hold.
It starts with this text and its brief, and knows nothing of the conversation.
`;
}
