// Compiled against the installed package, and never run.
import { AgentVM, AgentVMError, ExecResult, FirewallRule, PortForward } from 'agentvm-kvm';

export async function use(): Promise<void> {
  const vm = new AgentVM({ mounts: { '/workspace': '.' }, network: true, wasmPath: 'ignored' });
  const rule: FirewallRule = { direction: 'out', protocol: 'tcp', port: '1-2', action: 'deny' };
  vm.onStdout = (data) => data.byteLength;
  vm.onExit = (error) => error?.length;
  vm.setFirewall({ default: 'deny', rules: [rule] });
  const forward: PortForward = await vm.addPortForward({ hostPort: 8080, guestPort: 80 });
  await vm.start();
  const result: ExecResult = await vm.exec((await vm.setupNetwork()).gateway, { timeout: 1000 });
  await vm.writeToStdin(result.stdout);
  vm.setNetworkEnabled(vm.removePortForward(forward.hostPort));

  // @ts-expect-error: there is no such protocol
  vm.setFirewall({ rules: [{ ...rule, protocol: 'icmp' }] });
  // @ts-expect-error: a forward needs both ports
  await vm.addPortForward({ hostPort: 8080 });
  const text: string = (await vm.run(['cat'], { stdin: 'a', env: { A: 'b' } })).stdout;
  const size: number = (await vm.files.stat(await vm.files.read(text, 'utf8'))).size;
  await (await AgentVM.connect('box', { timeout: size })).workspace.undo({ paths: [text] });
  // @ts-expect-error: the option is cwd
  await vm.run('true', { workdir: '/' });
  // @ts-expect-error: a command is one string
  await vm.exec(['true']);
  await vm.stop().catch((error: AgentVMError) => {
    // @ts-expect-error: there is no such kind
    return error.kind === 'wrong-state' || error.kind === 'timeout';
  });
}
