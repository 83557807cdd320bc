// A shell for a model, as a tool of the Vercel AI SDK. It needs the packages ai (version 5), zod and
// agentvm-kvm. The model is a mock, so that this runs with no key: put any provider's in its place.
//
//     node ai_tool.js DIRECTORY
'use strict';

const { generateText, stepCountIs, tool } = require('ai');
const { z } = require('zod');
const { AgentVM } = require('agentvm-kvm');

function shellTool(vm) {
  return tool({
    description: 'Runs a shell command in a Linux VM. The project is in /workspace.',
    inputSchema: z.object({ command: z.string() }),
    execute: ({ command }) => vm.exec(command, { timeout: 60_000, maxBuffer: 32_000 }),
  });
}

/** Asks for each command in turn, and then answers with what the last one printed. */
function mockModel(commands) {
  return {
    specificationVersion: 'v2',
    provider: 'mock',
    modelId: 'mock',
    supportedUrls: {},
    async doGenerate({ prompt }) {
      const results = prompt.filter(({ role }) => role === 'tool');
      const command = commands[results.length];
      const part = command
        ? {
            type: 'tool-call',
            toolCallId: `call-${results.length}`,
            toolName: 'shell',
            input: JSON.stringify({ command }),
          }
        : { type: 'text', text: `Lines: ${results.at(-1).content[0].output.value.stdout}` };
      return {
        content: [part],
        finishReason: command ? 'tool-calls' : 'stop',
        usage: {},
        warnings: [],
      };
    },
  };
}

async function main(directory = '.') {
  const vm = new AgentVM({
    mounts: { '/workspace': directory },
    network: false,
    sandboxOptions: ['--cpus=1', '--memory=256M'],
  });
  await vm.start();
  try {
    const { text } = await generateText({
      model: mockModel(['cd /workspace', 'cat *.py | wc -l']),
      tools: { shell: shellTool(vm) },
      stopWhen: stepCountIs(10),
      prompt: 'How many lines of Python does this project have?',
    });
    console.log(text);
  } finally {
    await vm.stop();
  }
}

main(process.argv[2]);
