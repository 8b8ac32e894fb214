$ErrorActionPreference = 'Stop'; $ProgressPreference = 'SilentlyContinue'
[IO.StreamReader]$in = [IO.StreamReader]::new([Console]::OpenStandardInput())
$job = $in.ReadLine() | ConvertFrom-Json
$start = [Diagnostics.ProcessStartInfo]::new($job.program, $job.arguments)
$start.UseShellExecute = $false; $start.RedirectStandardInput = $true; $start.WorkingDirectory = $job.dir
try {
$child = [Diagnostics.Process]::Start($start); $child.StandardInput.Close(); $gone = $in.ReadLineAsync()
while (!$child.WaitForExit(100)) { if ($gone.IsCompleted) {
try { $child.Kill($true) } catch { taskkill.exe /T /F /PID $child.Id }
[Environment]::Exit(1) } }
[int]$code = $child.ExitCode
} catch { [Console]::Error.WriteLine($_.Exception.Message); [int]$code = 9009 }
[Console]::Out.WriteLine($job.mark + $code); [Console]::Error.WriteLine($job.mark + $code); [Environment]::Exit(0)
